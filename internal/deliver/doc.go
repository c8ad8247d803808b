// Package deliver gets rendered configs to machines: netboot serves them over PXE, export converts them for
// other tools and media, and bootimage has the formats of installer images.
package deliver
