// Passing NumPy arrays to and from plain C++ types, for the bindings.
#pragma once

#include <pybind11/numpy.h>

#include <cstring>
#include <string>
#include <vector>

#include "grid.h"

namespace forest {

namespace py = pybind11;

template <typename T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;
using Bytes = Array<std::uint8_t>;
using Floats = Array<float>;
using Shape = std::vector<py::ssize_t>;
constexpr py::ssize_t kAny = -1;

inline void require(bool condition, const std::string& message) {
  if (!condition) throw py::value_error(message);
}

inline void require_shape(const py::array& array, const Shape& shape, const std::string& name) {
  bool fits = static_cast<std::size_t>(array.ndim()) == shape.size();
  for (std::size_t axis = 0; fits && axis < shape.size(); ++axis) {
    fits = shape[axis] == kAny || shape[axis] == array.shape(axis);
  }
  require(fits, name + " has the wrong shape");
}

inline int length(const py::array& array, py::ssize_t axis) {
  return static_cast<int>(array.shape(axis));
}

inline Index3 size_of(const py::array& array, py::ssize_t dimensions) {
  require(array.ndim() == dimensions && array.size() > 0, "a volume is empty or not 3D");
  return {length(array, dimensions - 1), length(array, dimensions - 2),
          length(array, dimensions - 3)};
}

inline Shape shape_of(const Index3& size) { return {size[2], size[1], size[0]}; }

// Copies the rows of an array into plain structs of the same layout.
template <typename Item, typename T>
std::vector<Item> items_of(const Array<T>& array, const Shape& shape, const std::string& name) {
  require_shape(array, shape, name);
  std::vector<Item> items(array.nbytes() / sizeof(Item));
  if (!items.empty()) std::memcpy(items.data(), array.data(), array.nbytes());
  return items;
}

template <typename T, typename Item>
Array<T> array_of(const std::vector<Item>& items, const Shape& shape) {
  return Array<T>(shape, reinterpret_cast<const T*>(items.data()));
}

template <typename Item>
py::ssize_t count_of(const std::vector<Item>& items) {
  return static_cast<py::ssize_t>(items.size());
}

}  // namespace forest
