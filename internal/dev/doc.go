// Package dev has what only bootsmith's developers run: the benchmark, the man page generator, the
// compatibility tests, the fake cluster, stand-ins for OS images, and test helpers. The product never imports any of it.
package dev
