package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
)

var replies = map[string]string{
	"hello":   "%1\r\n+proto\r\n:3\r\n",
	"hgetall": "%2\r\n+unread\r\n+3\r\n+followers\r\n+120\r\n",
}

// serveCounters speaks just enough of Redis's protocol for HGETALL, so that the
// example needs nothing but Go.
func serveCounters(ctx context.Context, listener net.Listener, h *health) {
	context.AfterFunc(ctx, func() { listener.Close() })
	var clients sync.WaitGroup
	defer clients.Wait()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		clients.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			for lines := bufio.NewScanner(conn); ; {
				command := readCommand(lines)
				if command == "" || command == "hgetall" && !h.works(ctx) {
					return
				}
				fmt.Fprint(conn, cmp.Or(replies[command], "-ERR unknown command\r\n"))
			}
		})
	}
}

// readCommand returns a command's name, or "" at the end. After the count, each
// word is a line with its length and a line with its text.
func readCommand(lines *bufio.Scanner) (name string) {
	var words int
	if !lines.Scan() {
		return ""
	}
	if _, err := fmt.Sscanf(lines.Text(), "*%d", &words); err != nil {
		return ""
	}
	for i := 0; i < 2*words && lines.Scan(); i++ {
		if i == 1 {
			name = strings.ToLower(lines.Text())
		}
	}
	return name
}
