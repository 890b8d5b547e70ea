package watch

import (
	"fmt"
	"time"

	"github.com/hfi/hfi/csr"
	"github.com/hfi/hfi/device"
	"github.com/hfi/hfi/register"
)

// Registers watches the registers and fields that patterns stand for. Whether
// one is safe to read is tested at each sample.
func Registers(options register.Options, patterns ...string) Source {
	return func(dev device.Device, _ time.Time) ([]Section, error) {
		values, err := register.Read(dev, options, patterns...)
		if err != nil {
			return nil, err
		}
		section, seen := Section{Title: "Registers"}, map[string]bool{}
		for _, value := range values {
			if item := registerItem(value); !seen[item.Name] {
				seen[item.Name] = true
				section.Items = append(section.Items, item)
			}
		}
		return []Section{section}, nil
	}
}

func registerItem(v register.Value) Item {
	item := Item{Name: v.String(), Label: v.String()}
	switch {
	case v.Missing != "":
		item.Value = v.Missing
	case v.Field != nil:
		item.Value = csr.FieldValue{Definition: v.Field, Value: v.Field.Field.Get(v.Value)}.Text()
	default:
		item.Value = fmt.Sprintf("0x%0*x", 2*v.Register().Size(), v.Value)
		item.Detail, item.definition, item.raw = v.Definition.Decode(v.Value).String(), v.Definition, v.Value
		item.Alarm = v.Definition.Kind == csr.ErrorFlags && v.Value != 0
		if v.Definition.Kind == csr.Counting {
			item.Detail = fmt.Sprint(v.Value)
		}
	}
	return item
}
