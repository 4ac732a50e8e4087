"""Activity per class, site and time, from an output directory of `ssed infer`."""
