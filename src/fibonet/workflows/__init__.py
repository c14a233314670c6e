"""One function for each command's job."""
