package main

import "github.com/spf13/cobra"

// group is a heading of the help. Each command's file adds its command to one.
type group struct {
	title    string
	commands []func(*app) *cobra.Command
}

var (
	needNoDevice = &group{title: "Commands that need no device:"}
	looking      = &group{title: "Commands that look:"}
	driving      = &group{title: "Commands that drive:"}
)

func (g *group) add(newCommand func(*app) *cobra.Command) {
	g.commands = append(g.commands, newCommand)
}
