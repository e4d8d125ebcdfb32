"""`kithface demo`: the whole job, in a workspace of its own."""
