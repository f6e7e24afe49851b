"""The file formats in which recordings and tables come. `files.read_file` reads a recording in any of them."""
