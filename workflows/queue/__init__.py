"""Waiting for a turn.

A workflow that wants a turn starts a *ticket* as its child. The ticket joins the *queue*, which signals the holder when
its turn has come. However the holder closes, Temporal then cancels the ticket, and the ticket leaves the queue.
"""
