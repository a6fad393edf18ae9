"""Know a reader's code and data by what they mean, and copy them whole to another process."""
