"""The transactions that both databases share, each written once. `tx` describes the dialect."""
