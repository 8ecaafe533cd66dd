"""Tables of bits in text, as people and spreadsheets save them."""
