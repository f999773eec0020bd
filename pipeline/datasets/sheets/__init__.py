"""From a file's text to columns of questions, however the file was saved."""
