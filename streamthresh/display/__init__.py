"""The words and the look that the report and the fleet's page share."""
