"""Growing boosted trees from histograms of integer gradients, on either device."""
