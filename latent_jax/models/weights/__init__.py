"""From a checkpoint's files, on disk or on the Hub, to parameters on the devices."""
