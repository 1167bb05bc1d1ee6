"""One model over many steps: a `reading` of each layer at each step, and its `course` over them."""
