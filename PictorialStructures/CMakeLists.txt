add_native_core(pictorial_structures
  src/belief_propagation.cpp
  src/bindings.cpp
  src/cell_means.cpp
  src/lowest_costs.cpp
  src/patch_responses.cpp
  src/range_minimum.cpp
)
