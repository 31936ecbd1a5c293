"""What an application uses: the App, its tasks, and handles on their jobs."""
