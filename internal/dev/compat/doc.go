// Package compat tests this promise: a program that follows a release's user docs (its commands, flags, keys, exit
// codes, JSON, HTTP routes and the Go names that the docs show) keeps working. Everything else changes freely.
//
// It pins the commands, flags, keys, JSON fields and Go names, and opens the files that each release left with its
// users. It also tests the direction of imports.
package compat
