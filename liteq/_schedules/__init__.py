"""When schedules tick, and the file that declares them. Nothing here touches the store."""
