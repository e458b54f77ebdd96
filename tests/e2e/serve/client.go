// This posts to a URL with Go's own client, which keeps its connection alive and never repeats a POST that it has sent.
// It prints each answer, and ends at the first failure.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"time"
)

func main() {
	for {
		response, err := http.Post(os.Args[1], "application/json", strings.NewReader("{}"))
		if err != nil {
			log.Fatal(err)
		}
		body, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode != http.StatusOK {
			log.Fatal(response.Status, err)
		}
		response.Body.Close()
		fmt.Println(string(body))
		time.Sleep(50 * time.Millisecond)
	}
}
