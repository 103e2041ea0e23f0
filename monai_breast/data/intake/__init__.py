"""From a PACS export and a label sheet to a manifest."""
