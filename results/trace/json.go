package trace

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/go-faster/jx"
)

// maxValueBytes bounds any one value of a JSON file, such as an event. The file itself may have any length.
const maxValueBytes = 64 << 20

// A jsonStream reads a file's JSON object piece by piece, so that only one item of a long list is in memory at a time.
// jx finds and checks each piece in a window of the file. Its own way of streaming would copy all that it reads.
type jsonStream struct {
	source io.Reader
	// window is the part of buffer that has been read and not yet consumed.
	buffer, window []byte
	tokens         jx.Decoder
}

func newJSONStream(r io.Reader) *jsonStream {
	return &jsonStream{source: r, buffer: make([]byte, 128<<10)}
}

// readMore adds to the window, in a larger buffer if the window fills more than half of this one.
func (s *jsonStream) readMore() error {
	if len(s.window) >= maxValueBytes {
		return fmt.Errorf("one of its values is larger than the limit of %d MiB", maxValueBytes>>20)
	}
	if 2*len(s.window) > len(s.buffer) {
		s.buffer = make([]byte, min(2*len(s.buffer), maxValueBytes))
	}
	kept := copy(s.buffer, s.window)
	added, err := io.ReadFull(s.source, s.buffer[kept:])
	s.window = s.buffer[:kept+added]
	if added > 0 && errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return explainJSONError(err)
}

// peek gives the next byte that is no white space, and drops the white space.
func (s *jsonStream) peek() (byte, error) {
	for {
		for i, b := range s.window {
			if b != ' ' && b != '\n' && b != '\r' && b != '\t' {
				s.window = s.window[i:]
				return b, nil
			}
		}
		s.window = nil
		if err := s.readMore(); err != nil {
			return 0, err
		}
	}
}

// expect consumes a mark of punctuation, which must come next.
func (s *jsonStream) expect(mark byte) error {
	next, err := s.peek()
	if err != nil {
		return err
	}
	if next != mark {
		return damagedJSON(fmt.Errorf("it has %q where %q belongs", next, mark))
	}
	s.window = s.window[1:]
	return nil
}

// value gives the text of the value that comes next. The text is valid until the stream is used again.
func (s *jsonStream) value() ([]byte, error) {
	for {
		s.tokens.ResetBytes(s.window)
		text, err := s.tokens.Raw()
		// A number that ends with the window may go on.
		if err == nil && (len(text) < len(s.window) || text[len(text)-1] == '}') {
			s.window = s.window[len(text):]
			return text, nil
		}
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, damagedJSON(err)
		}
		if err := s.readMore(); err != nil {
			return nil, err
		}
	}
}

// decode decodes the value that comes next, as json.Unmarshal does.
func (s *jsonStream) decode(into any) error {
	text, err := s.value()
	if err != nil {
		return err
	}
	return unmarshal(text, into)
}

// skip passes over the value that comes next.
func (s *jsonStream) skip() error {
	_, err := s.value()
	return err
}

// skipLine passes over the rest of the line.
func (s *jsonStream) skipLine() error {
	for {
		_, rest, found := bytes.Cut(s.window, []byte("\n"))
		s.window = rest
		if found {
			return nil
		}
		if err := s.readMore(); err != nil {
			return err
		}
	}
}

// each calls read for everything between the brackets that come next. read must consume what is before a comma.
func (s *jsonStream) each(opening, closing byte, read func() error) error {
	for mark := opening; ; mark = ',' {
		if err := s.expect(mark); err != nil {
			return err
		}
		next, err := s.peek()
		if err == nil && next != closing {
			if err := read(); err != nil {
				return err
			}
			next, err = s.peek()
		}
		if err != nil {
			return err
		}
		if next == closing {
			return s.expect(closing)
		}
	}
}

// eachMember calls read with the name of every member of the object that comes next. read must consume the value.
func (s *jsonStream) eachMember(read func(name string) error) error {
	return s.each('{', '}', func() error {
		var name string
		if err := s.decode(&name); err != nil {
			return err
		}
		if err := s.expect(':'); err != nil {
			return err
		}
		return read(name)
	})
}

// eachItem calls read with the text of every item of the list that comes next. A null counts as an empty list.
func (s *jsonStream) eachItem(read func(item []byte) error) error {
	if next, err := s.peek(); err == nil && next == 'n' {
		return s.skip()
	}
	return s.each('[', ']', func() error {
		item, err := s.value()
		if err != nil {
			return err
		}
		return read(item)
	})
}

// unmarshal is json.Unmarshal, for which a value of the wrong type is damage.
func unmarshal(text []byte, into any) error {
	if err := json.Unmarshal(text, into); err != nil {
		return damagedJSON(err)
	}
	return nil
}

// damagedJSON gives the error of a file with a fault in its JSON. It drops the wrappings of the cause, of which jx
// adds some for each level of nesting.
func damagedJSON(cause error) error {
	for errors.Unwrap(cause) != nil {
		cause = errors.Unwrap(cause)
	}
	return fmt.Errorf("its JSON %w: %w", ErrDamaged, cause)
}

// A looseText is the text of a number or a list that PyTorch writes bare in one version, and quoted in another.
type looseText string

func (t *looseText) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(t))
	}
	*t = looseText(data)
	return nil
}

// explainJSONError tells a file that was cut off from one that is damaged. Other errors, and nil, stay as they are.
func explainJSONError(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return ErrCutOff
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return damagedJSON(syntax)
	}
	return err
}
