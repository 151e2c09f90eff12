"""The records in a user's file, whether it is JSON, a table or a workbook."""
