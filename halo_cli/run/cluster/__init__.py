"""`halo run --dask`: trials on a cluster, whose model calls come back to the process that started the run."""
