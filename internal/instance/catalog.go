package instance

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits of a catalog file. EC2 sells some 1,400 types.
const (
	maxCatalogBytes = 16 << 20
	maxCatalogTypes = 20_000
)

// ReadCatalogFile reads a catalog file, or returns the built-in catalog when path is empty.
func ReadCatalogFile(path string) ([]Type, error) {
	if path == "" {
		return Builtin(), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading the catalog: %w", err)
	}
	defer func() { _ = file.Close() }()
	types, err := ReadCatalog(file)
	if err != nil {
		return nil, fmt.Errorf("catalog %s: %w", path, err)
	}
	return types, nil
}

// ReadCatalog reads a catalog in CSV, also as a spreadsheet saves it, and sorts it by name.
func ReadCatalog(r io.Reader) ([]Type, error) {
	decoder := unicode.BOMOverride(unicode.UTF8.NewDecoder())
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, decoder), maxCatalogBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxCatalogBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxCatalogBytes>>20)
	}
	return parseCatalog(string(data), Builtin())
}

// parseCatalog takes the detail columns that the text lacks from known.
func parseCatalog(text string, known []Type) ([]Type, error) {
	reader, err := readerFromHeader(text)
	if err != nil {
		return nil, err
	}
	var (
		head      *header
		types     []Type
		firstSeen = map[string]int{}
	)
	for {
		record, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		line, _ := reader.FieldPos(0)
		if record = trimCells(record); len(record) == 0 || isRemark(record[0]) {
			continue
		}
		if head == nil {
			if head, err = parseHeader(record); err != nil {
				return nil, fmt.Errorf("line %d: %w", line, err)
			}
			continue
		}
		t, err := head.parseRow(record, known)
		if err != nil {
			return nil, fmt.Errorf("line %d, %w", line, err)
		}
		if first, ok := firstSeen[t.Name]; ok {
			return nil, fmt.Errorf("line %d, column type: %s is on line %d already", line, t.Name, first)
		}
		firstSeen[t.Name] = line
		if types = append(types, t); len(types) > maxCatalogTypes {
			return nil, fmt.Errorf("line %d: more than the limit of %d types", line, maxCatalogTypes)
		}
	}
	if len(types) == 0 {
		return nil, errors.New("it lists no instance type")
	}
	slices.SortFunc(types, func(a, b Type) int { return strings.Compare(a.Name, b.Name) })
	return types, nil
}

// leastCells is how many cells a type needs. A line that names as many columns is the header.
const leastCells = 5

// readerFromHeader passes over any title, and splits on whichever separator the header uses most.
func readerFromHeader(text string) (*csv.Reader, error) {
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
	for i, line := range lines {
		cells := trimCells(strings.FieldsFunc(strings.ToLower(line), func(r rune) bool { return strings.ContainsRune(",;\t\"", r) }))
		if len(cells) < leastCells || isRemark(cells[0]) {
			continue
		}
		// A sheet that was sorted together with its header must not lose the types above it.
		if slices.ContainsFunc(cells, namePattern.MatchString) && slices.ContainsFunc(cells, isArch) {
			return nil, fmt.Errorf("line %d: put the header above the types, with the columns %s", i+1, requiredColumns())
		}
		if len(slices.DeleteFunc(cells, func(name string) bool { return columnIndex(name) < 0 })) < leastCells {
			continue
		}
		// Empty lines in place of the title keep the reader's line numbers true.
		clear(lines[:i])
		reader := csv.NewReader(strings.NewReader(strings.Join(lines, "\n")))
		reader.FieldsPerRecord, reader.Comment = -1, '#'
		for _, separator := range ";\t" {
			if strings.Count(line, string(separator)) > strings.Count(line, string(reader.Comma)) {
				reader.Comma = separator
			}
		}
		return reader, nil
	}
	return nil, fmt.Errorf("it lists no instance type under a header: save it as CSV in UTF-8, with the columns %s", requiredColumns())
}

// isRemark recognises comments, also quoted ones.
func isRemark(firstCell string) bool { return strings.HasPrefix(firstCell, "#") }

// trimCells drops the space around cells, and the empty cells that end a row.
func trimCells(record []string) []string {
	used := 0
	for i := range record {
		if record[i] = strings.TrimSpace(record[i]); record[i] != "" {
			used = i + 1
		}
	}
	return record[:used]
}

// header knows where each column is. Columns of the user's own are passed over.
type header struct {
	index map[string]int
	width int
}

func parseHeader(record []string) (*header, error) {
	h := &header{index: map[string]int{}, width: len(record)}
	needed := map[group]bool{required: true}
	for i, name := range record {
		at := columnIndex(name)
		if at < 0 {
			continue
		}
		c := columns[at]
		if _, twice := h.index[c.name]; twice {
			return nil, fmt.Errorf("the header has the column %s twice", c.name)
		}
		h.index[c.name] = i
		needed[c.group] = c.group != detail
	}
	var missing []string
	for _, c := range columns {
		if _, ok := h.index[c.name]; !ok && needed[c.group] {
			missing = append(missing, c.name)
		}
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("the header lacks %s", strings.Join(missing, ", "))
	}
	return h, nil
}

func (h *header) text(record []string, name string) string {
	if i, ok := h.index[name]; ok && i < len(record) {
		return record[i]
	}
	return ""
}

func (h *header) parseRow(record []string, known []Type) (Type, error) {
	if len(record) > h.width {
		return Type{}, fmt.Errorf("column %d: the header has only %d columns; quote a number that holds a comma", len(record), h.width)
	}
	t, _ := Lookup(known, strings.ToLower(h.text(record, "type")))
	t.Stated = nil
	if slices.ContainsFunc(columns, func(c column) bool { return c.group == stated && h.text(record, c.name) != "" }) {
		t.Stated = &Stated{}
	}
	for _, c := range columns {
		if _, present := h.index[c.name]; !present || c.group == stated && t.Stated == nil {
			continue
		}
		text := h.text(record, c.name)
		if c.group == stated && text == "" {
			return Type{}, fmt.Errorf("column %s: fill all three allocatable columns, or none", c.name)
		}
		if err := c.cell(&t).parse(text); err != nil {
			return Type{}, fmt.Errorf("column %s: %w", c.name, err)
		}
	}
	switch {
	case t.GPU.Count > 0 && t.GPU.Manufacturer == "":
		return Type{}, errors.New("column gpu_manufacturer: name it, such as nvidia, since it decides the GPUs' resource name")
	case t.Stated != nil && t.Stated.CPUMilli > t.VCPUs*1000:
		return Type{}, fmt.Errorf("column allocatable_cpu_milli: %d is more than the type's %d vCPUs", t.Stated.CPUMilli, t.VCPUs)
	case t.Stated != nil && t.Stated.MemoryMiB > t.MemoryMiB:
		return Type{}, fmt.Errorf("column allocatable_memory_mib: %d is more than the type's %d MiB", t.Stated.MemoryMiB, t.MemoryMiB)
	}
	return t, nil
}

// WriteCatalog writes types as ReadCatalog reads them. Each needs a price.
func WriteCatalog(w io.Writer, types []Type) error {
	records := make([][]string, 1, len(types)+1)
	for _, c := range columns {
		records[0] = append(records[0], c.name)
	}
	for _, t := range types {
		if t.Price == 0 {
			return fmt.Errorf("writing the catalog: %s has no price", t.Name)
		}
		record := make([]string, len(columns))
		for i, c := range columns {
			if c.group == stated && t.Stated == nil {
				continue
			}
			if record[i] = c.cell(&t).format(); record[i] == "" && (c.group == stated || c.name == "gpus") {
				record[i] = "0"
			}
		}
		records = append(records, record)
	}
	if err := csv.NewWriter(w).WriteAll(records); err != nil {
		return fmt.Errorf("writing the catalog: %w", err)
	}
	return nil
}
