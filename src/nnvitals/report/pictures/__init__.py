"""Results as `Chart` and `Grid` records: the numbers that matplotlib and the page both draw."""
