package bar

import (
	"encoding/json"
	"fmt"
)

// Optional is a fact that a target may lack, as a partial dump does.
type Optional[T any] struct {
	Value T
	Known bool
}

// Known returns an Optional that holds value.
func Known[T any](value T) Optional[T] { return Optional[T]{value, true} }

// String returns the value as fmt prints it, or "absent".
func (o Optional[T]) String() string {
	if !o.Known {
		return "absent"
	}
	return fmt.Sprint(o.Value)
}

// MarshalJSON gives the value, or null.
func (o Optional[T]) MarshalJSON() ([]byte, error) {
	if !o.Known {
		return []byte("null"), nil
	}
	return json.Marshal(o.Value)
}

// UnmarshalJSON undoes MarshalJSON.
func (o *Optional[T]) UnmarshalJSON(data []byte) error {
	*o = Optional[T]{Known: string(data) != "null"}
	return json.Unmarshal(data, &o.Value)
}
