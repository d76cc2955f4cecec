"""Fitting on a Dask cluster. Dask is imported only once a client or a Dask table is given."""
