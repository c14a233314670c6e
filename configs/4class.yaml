# The recommended recipe, which is the default, on a leak-aware split of the 4-class set.
data:
  name: brain-4
