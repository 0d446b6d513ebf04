// Command refgen writes the references of the commands and the variables.
package main

import (
	"flag"
	"log"
	"os"
	"path/filepath"
)

func main() {
	program := flag.String("program", "", "the built startline")
	out := flag.String("out", "", "the folder for the pages")
	flag.Parse()

	commands, err := commandsPage(*program)
	if err != nil {
		log.Fatal(err)
	}
	for name, page := range map[string]string{"commands.md": commands, "variables.md": variablesPage()} {
		if err := os.WriteFile(filepath.Join(*out, name), []byte(page), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
