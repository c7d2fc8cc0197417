"""The validation rules for a pipeline that has the right shape."""
