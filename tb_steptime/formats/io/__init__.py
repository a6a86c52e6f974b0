"""Files, whatever they hold: finding, recognising, opening, unpacking and writing them."""
