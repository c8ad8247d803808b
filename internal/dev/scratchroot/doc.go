// Package scratchroot tests the real node scripts, in a temporary directory that stands for a node's root.
//
// It needs neither root nor namespaces. The absolute paths in a script, those of its PATH too, are rewritten to lie in
// that directory. There the script finds only some file and text tools, and stand-ins, which pass each call to the test.
// The clock is a stand-in too, so no test waits. All of it is in test files, for Linux only.
package scratchroot
