"""What `SparseMixture` computes its likelihood with."""
