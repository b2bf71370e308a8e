"""File format readers: load a path, standard input or a data frame as a `RawTable`."""
