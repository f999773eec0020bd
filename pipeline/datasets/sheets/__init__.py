"""From a file's bytes to columns of questions, however the file was saved."""
