"""What workflows and activities exchange through Temporal, and what its web UI shows."""
