"""How an unfinished job stands: where its ranks are, and who waits for whom."""
