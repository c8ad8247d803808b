// Package promises has the tests that hold later releases to this one: what
// programs may call, and what users have stored. It also holds the imports to one direction.
package promises
