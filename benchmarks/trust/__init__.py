"""How far `auto` can be trusted, measured on labelled data that it sees without the labels."""
