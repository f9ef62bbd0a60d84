// Package rawsocket reads and writes a socket that does not block, at the least
// cost that the system allows.
package rawsocket
