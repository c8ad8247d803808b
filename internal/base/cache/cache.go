// Package cache shares values that are slow to build between the nodes that need them.
package cache

import "sync"

// A Cache builds each value once, and is safe for concurrent use. It drops everything when it is full, because
// values for single nodes are rarely used again.
type Cache[T any] struct {
	// Size returns a value's size in bytes. If Size is nil, the cache has no limit.
	Size func(T) int

	mutex  sync.Mutex
	values map[string]func() (T, error)
	bytes  int
}

const maxCacheBytes = 16 << 20

func (c *Cache[T]) Get(key string, build func() (T, error)) (T, error) {
	c.mutex.Lock()
	value := c.values[key]
	if value == nil {
		if c.values == nil || c.bytes > maxCacheBytes {
			c.values, c.bytes = map[string]func() (T, error){}, 0
		}
		value = sync.OnceValues(func() (T, error) {
			built, err := build()
			if err == nil && c.Size != nil {
				c.mutex.Lock()
				defer c.mutex.Unlock()
				c.bytes += len(key) + c.Size(built)
			}
			return built, err
		})
		c.values[key] = value
	}
	c.mutex.Unlock()
	return value()
}

// memoizedSize is a generous guess at a result's size, so that Memoize keeps at most about a thousand.
const memoizedSize = 16 << 10

// Memoize returns a function that remembers recent results of a pure one. Callers share them, and must not change them.
func Memoize[T any](pure func(string) T) func(string) T {
	results := Cache[T]{Size: func(T) int { return memoizedSize }}
	return func(text string) T {
		result, _ := results.Get(text, func() (T, error) { return pure(text), nil })
		return result
	}
}
