# The recommended recipe, which is the default, on a leak-aware split of the 44-class set.
data:
  name: brain-44
