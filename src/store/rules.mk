$(BUILD)/obj/src/store/database.o: src/store/schema.sql
