"""What a plan can be about: a repository, a folder of data, or an idea."""
