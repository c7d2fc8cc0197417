"""Runs of every kind on two workers, under faults, each compared with a calm one."""
