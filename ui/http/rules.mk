$(BUILD)/obj/ui/http/page.o: ui/http/page.css
