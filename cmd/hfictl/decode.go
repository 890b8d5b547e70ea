package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/hfi/hfi/csr"
)

func init() { needNoDevice.add(newDecodeCommand) }

func newDecodeCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:               "decode REGISTER VALUE",
		Short:             "Take a value apart into its fields",
		Long:              `Takes a value of a register apart into its fields.`,
		Example:           `  hfictl decode SEND_CTXT_CREDIT_STATUS 0xa00000000`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: a.completeRegisters,
		RunE: func(_ *cobra.Command, args []string) error {
			decoded, err := a.decodeRegister(args[0], args[1])
			if err != nil {
				return err
			}
			return a.print(decoded, func(w io.Writer) { decoded.describe(w) })
		},
	}
}

func (a *app) decodeRegister(name, text string) (decodedValue, error) {
	m, err := a.definitions()
	if err != nil {
		return decodedValue{}, err
	}
	selected, err := m.Select(name)
	if err != nil {
		return decodedValue{}, err
	}
	first, last := selected[0], selected[len(selected)-1]
	if first.Definition != last.Definition {
		return decodedValue{}, fmt.Errorf("%s stands for several registers, from %v to %v; name one", name, first, last)
	}
	if len(selected) > 1 {
		first = csr.Selection{Element: first.Element, Field: first.Field, Alias: first.Definition.Name}
	}
	value, err := first.Definition.ParseValue(text)
	return newDecodedValue(first, value, ""), err
}
