"""An audit as one web page that needs no network."""
