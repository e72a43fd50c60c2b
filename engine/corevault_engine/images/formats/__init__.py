"""One decoder for each family of image files. Each turns bytes into a Raster."""
