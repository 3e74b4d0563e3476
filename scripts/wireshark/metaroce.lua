-- A Wireshark dissector for MetaRoCE 1.0, from chapter 8 of the specification.
-- luacheck: std min, max line length 100
-- luacheck: read globals base bit expert DissectorTable Pref Proto ProtoExpert ProtoField

local DEFAULT_PORT = 2766
local CRC_BYTES = 4
local VECTOR_BYTES = 32

local metaroce = Proto("metaroce", "MetaRoCE")

-- Bits. Lua 5.2 cannot parse the operators that 5.3 brought, so the rest is arithmetic.

local xor = _VERSION >= "Lua 5.3" and load("return function(a, b) return a ~ b end")()
	or function(a, b) return bit.bxor(a, b) % 0x100000000 end

local function masked(value, mask)
	while mask % 2 == 0 do
		value, mask = math.floor(value / 2), math.floor(mask / 2)
	end
	return value % (mask + 1)
end

local crc_table = {}
for byte = 0, 255 do
	local crc = byte
	for _ = 1, 8 do
		crc = xor(math.floor(crc / 2), crc % 2 * 0xedb88320)
	end
	crc_table[byte] = crc
end

local function crc32(bytes)
	local crc = 0xffffffff
	for i = 1, #bytes do
		crc = xor(math.floor(crc / 256), crc_table[xor(crc % 256, bytes:byte(i))])
	end
	return 0xffffffff - crc
end

-- Names

local ACK, SACK, HRNR, BRNR, NAK = 0x00, 0x01, 0x20, 0x40, 0x60
local FLOW_NAK = NAK
local status_names = {
	[ACK] = "ACK",
	[SACK] = "SACK",
	[FLOW_NAK] = "NAK: flow unsupported",
	[NAK + 1] = "NAK: invalid request",
	[NAK + 2] = "NAK: access error",
	[NAK + 3] = "NAK: operational error",
}

-- Table 8.4
local function backoff_us(code)
	return code < 16 and math.floor(code == 0 and 0 or 5 * 2 ^ code) or nil
end

for code = 0, 31 do
	local wait = backoff_us(code) and ("wait %d us"):format(backoff_us(code)) or "reserved wait"
	status_names[HRNR + code] = "HRNR: " .. wait
	status_names[BRNR + code] = "BRNR: " .. wait
end

local control_names = { [0] = "Echo Request", "Echo Response" }
local echo_error_names = {
	[0] = "None",
	[1] = "Unknown QP",
	[3] = "Unknown tag",
	[4] = "Source address is not the QP's",
	[5] = "Destination address is not the flow's",
	[6] = "Flow unsupported",
}

-- Numbered as Wireshark's own checksums are.
local CRC_BAD, CRC_GOOD, CRC_NOT_CHECKED = 0, 1, 2
local crc_names = { [CRC_BAD] = "Bad", [CRC_GOOD] = "Good", [CRC_NOT_CHECKED] = "Not checked" }

-- Fields. Each is declared once, and may then be placed in several headers.

local fields = {}
local opcode_names = {}

local function declare(name, kind, label, ...)
	fields[name] = ProtoField[kind]("metaroce." .. name, label, ...)
	return fields[name]
end

-- A row is a field's name, offset, bytes and label, and perhaps its mask, names or radix.
local function header(name, label, bytes, rows)
	declare(name, "none", label)
	for _, row in ipairs(rows) do
		local key, width, title = row[1], row[3] * 8, row[4]
		if row.is_flag then
			declare(key, "bool", title, width, nil, row.mask)
		elseif not fields[key] then
			declare(key, "uint" .. width, title, row.radix or base.DEC, row.names, row.mask)
		end
	end
	return { name = name, label = label, bytes = bytes, rows = rows }
end

local function reserved(name, offset, bytes, mask)
	return { name, offset, bytes, "Reserved", mask = mask, radix = base.HEX, is_reserved = true }
end

local METH = header("meth", "Data Header (METH)", 20, {
	{ "fsn", 0, 2, "FSN" },
	{ "una", 2, 2, "UNA" },
	{ "tag", 4, 1, "Tag" },
	{ "ack_request", 5, 1, "Ack Request (A)", mask = 0x80, is_flag = true },
	{ "retransmission", 5, 1, "Retransmission (R)", mask = 0x40, is_flag = true },
	{ "timeout", 5, 1, "Timeout (T)", mask = 0x20, is_flag = true },
	reserved("meth.reserved", 5, 1, 0x10),
	{ "pad", 5, 1, "Pad", mask = 0x0f },
	{ "posn", 6, 2, "POSN" },
	{ "csn", 8, 2, "CSN" },
	{ "msn", 10, 2, "MSN" },
	{ "desired_rate", 12, 4, "Desired Rate (Gb/s)" },
	{ "timestamp", 16, 4, "Timestamp" },
})
local RETH = header("reth", "RDMA Header (RETH)", 16, {
	{ "address", 0, 8, "Address", radix = base.HEX },
	{ "rkey", 8, 4, "R_Key", radix = base.HEX },
	{ "length", 12, 4, "Message Length" },
})
local IMMDT = header("immdt", "Immediate Header (ImmDt)", 4, {
	{ "immediate", 0, 4, "Immediate", radix = base.HEX },
})
local IETH = header("ieth", "Invalidate Header (IETH)", 4, {
	{ "rkey", 0, 4 },
})
local ATOMIC = header("atomic", "Atomic Header (AtomicETH)", 28, {
	{ "address", 0, 8 },
	{ "rkey", 8, 4 },
	{ "atomic.swap_add", 12, 8, "Swap or Add" },
	{ "atomic.compare", 20, 8, "Compare" },
})
local ATOMIC_ACK = header("atomic_ack", "Atomic Response Header (AtomicAckETH)", 8, {
	{ "atomic.original", 0, 8, "Original Value" },
})
local SAETH = header("ack", "Acknowledgment Header (SAETH)", 20, {
	reserved("ack.reserved", 0, 1, 0xf0),
	{ "ack.ce_count", 0, 1, "CE Count", mask = 0x0f },
	{ "tag", 1, 1 },
	{ "ack.cumulative_fsn", 2, 2, "Cumulative FSN" },
	{ "ack.max_fsn", 4, 2, "Max FSN" },
	{ "ack.status", 6, 1, "Status", radix = base.HEX, names = status_names },
	reserved("reserved8", 7, 1),
	{ "ack.cdmsn", 8, 2, "CDMSN" },
	{ "active_ports", 10, 2, "Active Ports", radix = base.HEX },
	reserved("reserved16", 12, 2),
	{ "rate", 14, 2, "Rate Hint (Gb/s)" },
	{ "ack.timestamp", 16, 4, "Echoed Timestamp" },
})
local CANCEL = header("cancel", "RNR-Cancel Header", 8, {
	{ "cancel.flows", 0, 1, "Flows Available" },
	{ "tag", 1, 1 },
	{ "cancel.posted_csn", 2, 2, "Posted CSN" },
	reserved("reserved16", 4, 2),
	{ "rate", 6, 2 },
})
local CONTROL = header("control", "Control Header", 8, {
	{ "control.type", 0, 2, "Type", names = control_names },
	{ "control.id", 2, 2, "Identifier" },
	{ "control.timestamp", 4, 4, "Timestamp" },
})
local ECHO = header("echo", "Echo Header", 8, {
	{ "tag", 0, 1 },
	{ "echo.error", 1, 1, "Error State", names = echo_error_names },
	{ "echo.flows", 2, 2, "Supported Flows" },
	reserved("reserved16", 4, 2),
	{ "active_ports", 6, 2 },
})

-- Tables 8.1 and 8.2
local opcodes = {
	[0xc0] = { "Send", { METH }, has_payload = true },
	[0xc1] = { "Send with Immediate Present", { METH, IMMDT }, has_payload = true },
	[0xc2] = { "Write with Immediate Present", { METH, RETH, IMMDT }, has_payload = true },
	[0xc3] = { "Send with Invalidate", { METH, IETH }, has_payload = true },
	[0xc4] = { "Send Last", { METH }, has_payload = true },
	[0xc6] = { "Write", { METH, RETH }, has_payload = true, needs_length = true },
	[0xc7] = { "Write with Immediate", { METH, RETH }, has_payload = true, needs_length = true },
	[0xcc] = { "Read Request", { METH, RETH } },
	[0xcd] = { "Read Request with Immediate Present", { METH, RETH, IMMDT } },
	[0xcf] = { "Read Response", { METH }, has_payload = true },
	[0xd0] = { "RNR-Cancel", { CANCEL } },
	[0xd1] = { "Acknowledgment", { SAETH } },
	[0xd2] = { "Atomic Response", { METH, ATOMIC_ACK } },
	[0xd3] = { "Reserved Atomic", { METH, ATOMIC }, is_reserved = true },
	[0xd4] = { "FetchAdd", { METH, ATOMIC } },
	[0xd5] = { "CmpSwap", { METH, ATOMIC } },
	[0xd6] = { "Reserved Atomic", { METH, ATOMIC }, is_reserved = true },
	[0xd7] = { "Reserved Atomic", { METH, ATOMIC }, is_reserved = true },
	[0xde] = { "Reliable Control", { METH, CONTROL }, has_payload = true },
	[0xdf] = { "Unreliable Control", { CONTROL }, has_payload = true, may_be_echo = true },
}
for code, opcode in pairs(opcodes) do
	opcode_names[code] = opcode[1]
end

local BASE = header("base", "Base Header", 12, {
	{ "opcode", 0, 1, "Opcode", radix = base.HEX, names = opcode_names },
	reserved("reserved8", 1, 1),
	{ "version", 2, 2, "Version", mask = 0xf000 },
	{ "flow", 2, 2, "Flow ID", mask = 0x0fff },
	{ "dest_qp", 4, 4, "Destination QP" },
	{ "src_qp", 8, 4, "Source QP" },
})

declare("ack.backoff", "uint32", "Backoff (us)")
declare("ack.flows", "uint16", "Supported Flows")
declare("ack.fsn_vector", "bytes", "FSN Bit Vector")
declare("ack.sacked", "uint16", "Received FSN")
declare("ack.rnr_vector", "bytes", "RNR Bit Vector")
declare("ack.refused", "uint16", "Refused FSN")
declare("payload", "bytes", "Payload")
declare("payload_length", "uint32", "Payload Length")
declare("padding", "bytes", "Padding")
declare("ignored", "bytes", "Ignored Bytes")
declare("mcrc", "uint32", "mCRC", base.HEX)
declare("mcrc.status", "uint8", "mCRC Status", base.DEC, crc_names)
metaroce.fields = fields

local notes = {}
for name, note in pairs({
	malformed = { "Malformed packet", "MALFORMED", "ERROR" },
	bad_mcrc = { "Bad mCRC", "CHECKSUM", "ERROR" },
	cut = { "The capture cut this packet short", "UNDECODED", "NOTE" },
	unknown_opcode = { "Reserved opcode", "PROTOCOL", "WARN" },
	reserved_set = { "A reserved field is not zero", "PROTOCOL", "WARN" },
	nak = { "Negative acknowledgment", "RESPONSE_CODE", "WARN" },
	not_ready = { "Receiver not ready", "RESPONSE_CODE", "NOTE" },
	resent = { "Retransmission", "SEQUENCE", "NOTE" },
}) do
	notes[name] = ProtoExpert.new("metaroce." .. name, note[1], expert.group[note[2]],
		expert.severity[note[3]])
end
metaroce.experts = notes

-- Dissection. A packet has an offset, the limit where its mCRC starts, and the values read so far.

local function malformed(packet, reason)
	packet.tree:add_proto_expert_info(notes.malformed, "Malformed: " .. reason)
	packet.is_malformed = true
end

-- As many of the next bytes as were captured, or nil if none was.
local function take(packet, bytes)
	local offset = packet.offset
	local captured = math.min(bytes, packet.tvb:len() - offset)
	packet.offset = offset + bytes
	return captured > 0 and packet.tvb(offset, captured) or nil
end

local function add_bytes(packet, name, bytes)
	local range = take(packet, bytes)
	return range and packet.tree:add(fields[name], range), range
end

local function add_row(packet, tree, row, range)
	local item = tree:add(fields[row[1]], range)
	if range:len() > 4 then
		return
	end
	local value = row.mask and masked(range:uint(), row.mask) or range:uint()
	packet.values[row[1]] = value
	if row.is_reserved and value ~= 0 then
		item:add_proto_expert_info(notes.reserved_set)
	end
end

-- Shows the fields that are there. Returns the header's tree only if all of them are.
local function add_header(packet, layout)
	local room = packet.limit - packet.offset
	local tree, range = add_bytes(packet, layout.name, math.min(layout.bytes, room))
	for _, row in ipairs(layout.rows) do
		if range and row[2] + row[3] <= range:len() then
			add_row(packet, tree, row, range(row[2], row[3]))
		end
	end
	if room < layout.bytes then
		malformed(packet, "too short for the " .. layout.label .. " and the mCRC")
	end
	return range and range:len() == layout.bytes and tree or nil
end

-- As in "3-5,9"
local function as_runs(numbers)
	local runs, first = {}, nil
	for i, number in ipairs(numbers) do
		first = first or number
		if numbers[i + 1] ~= number + 1 then
			runs[#runs + 1] = first == number and number or first .. "-" .. number
			first = nil
		end
	end
	return #runs > 0 and table.concat(runs, ",") or "none"
end

-- §8.5.9
local function add_vector(packet, name, member)
	local tree, range = add_bytes(packet, name,
		math.min(VECTOR_BYTES, packet.limit - packet.offset))
	if not range then
		return
	end
	local fsns = {}
	for offset = 0, range:len() - 4, 4 do
		local word = range(offset, 4):uint()
		for index = 1, 32 do
			if word % 2 == 1 then
				local fsn = (packet.values["ack.cumulative_fsn"] + offset * 8 + index) % 0x10000
				fsns[#fsns + 1] = fsn
				tree:add(fields[member], range(offset, 4), fsn):set_generated()
			end
			word = math.floor(word / 2)
		end
	end
	packet.values[member] = as_runs(fsns)
	tree:append_text(" (FSNs: " .. packet.values[member] .. ")")
end

local function add_sack(packet)
	local values = packet.values
	local span = (values["ack.max_fsn"] - values["ack.cumulative_fsn"]) % 0x10000
	if (packet.limit - packet.offset) * 8 < math.min(span, VECTOR_BYTES * 8) then
		malformed(packet, "the FSN bit vector does not reach Max FSN")
	end
	add_vector(packet, "ack.fsn_vector", "ack.sacked")
end

local function add_brnr(packet)
	if packet.limit - packet.offset <= VECTOR_BYTES then
		malformed(packet, "a BRNR needs a whole FSN bit vector, and an RNR bit vector")
	end
	add_vector(packet, "ack.fsn_vector", "ack.sacked")
	add_vector(packet, "ack.rnr_vector", "ack.refused")
end

local function add_acknowledgment(packet, tree)
	local status = packet.values["ack.status"]
	if status == SACK then
		add_sack(packet)
	elseif status >= HRNR and status < NAK then
		tree:add_proto_expert_info(notes.not_ready, status_names[status])
		if backoff_us(status % 32) then
			tree:add(fields["ack.backoff"], backoff_us(status % 32)):set_generated()
		end
		if status >= BRNR then
			add_brnr(packet)
		end
	elseif status ~= ACK then
		tree:add_proto_expert_info(notes.nak, status_names[status] or "NAK: reserved status")
		if status == FLOW_NAK then
			tree:add(fields["ack.flows"], packet.values.rate):set_generated()
		end
	end
	add_bytes(packet, "ignored", packet.limit - packet.offset)
end

local function add_payload(packet, opcode)
	local pad = packet.values.pad or 0
	local length = packet.limit - packet.offset - pad
	if length < 0 then
		return malformed(packet, "Pad counts more bytes than follow the headers")
	end
	if opcode.needs_length and packet.values.length == 0 then
		malformed(packet, "a " .. opcode[1] .. " cannot be empty")
	end
	if opcode.has_payload then
		packet.values.payload_length = length
		packet.tree:add(fields.payload_length, length):set_generated()
	elseif length > 0 then
		malformed(packet, "this opcode has no payload")
	end
	add_bytes(packet, opcode.has_payload and "payload" or "ignored", length)
	add_bytes(packet, "padding", pad)
end

local function add_operation(packet, opcode)
	local tree
	for _, layout in ipairs(opcode[2]) do
		tree = add_header(packet, layout)
		if not tree then
			return
		end
	end
	if packet.values.retransmission == 1 then
		packet.tree:add_proto_expert_info(notes.resent)
	end
	if packet.values["ack.status"] then
		return add_acknowledgment(packet, tree)
	end
	local is_echo = opcode.may_be_echo and control_names[packet.values["control.type"]]
	if not is_echo or add_header(packet, ECHO) then
		add_payload(packet, opcode)
	end
end

local function add_headers(packet)
	if not add_header(packet, BASE) then
		return
	end
	local opcode = opcodes[packet.values.opcode]
	if masked(packet.values.opcode, 0xe0) ~= 6 then
		return malformed(packet, "the opcode's top bits are not 110")
	elseif packet.values.version ~= 0 then
		return malformed(packet, "the version is not 0")
	end
	if not opcode or opcode.is_reserved then
		packet.tree:add_proto_expert_info(notes.unknown_opcode)
	end
	if opcode then
		add_operation(packet, opcode)
	end
end

-- §4.1. Unlike every other field, it is little-endian.
local function add_crc(packet)
	local status = CRC_NOT_CHECKED
	if packet.tvb:len() < packet.tvb:reported_len() then
		packet.is_cut = true
		packet.tree:add_proto_expert_info(notes.cut)
	elseif packet.limit > 0 then
		local range = packet.tvb(packet.limit, CRC_BYTES)
		local item = packet.tree:add_le(fields.mcrc, range)
		local right = metaroce.prefs.check_mcrc and crc32(packet.tvb:raw(0, packet.limit))
		status = not right and CRC_NOT_CHECKED or right == range:le_uint() and CRC_GOOD or CRC_BAD
		if status == CRC_BAD then
			packet.has_bad_crc = true
			item:add_proto_expert_info(notes.bad_mcrc, ("Bad mCRC: should be 0x%08x"):format(right))
		end
	end
	packet.tree:add(fields["mcrc.status"], status):set_generated()
end

-- The Info column

local SUMMARY = {
	{ "src_qp", "QP %d" }, { "dest_qp", "> %d" }, { "flow", "flow=%d" }, { "tag", "tag=%d" },
	{ "fsn", "FSN=%d" }, { "msn", "MSN=%d" }, { "posn", "POSN=%d" },
	{ "ack.cumulative_fsn", "cum=%d" }, { "ack.max_fsn", "max=%d" }, { "ack.cdmsn", "CDMSN=%d" },
	{ "ack.sacked", "sacked=%s" }, { "ack.refused", "refused=%s" },
	{ "ack.ce_count", "CE=%d", unless_zero = true }, { "cancel.posted_csn", "CSN=%d" },
	{ "control.id", "id=%d" }, { "echo.error", "error=%d", unless_zero = true },
	{ "length", "total=%d" }, { "payload_length", "len=%d" }, { "immediate", "imm=0x%x" },
	{ "ack_request", "[A]", unless_zero = true }, { "retransmission", "[R]", unless_zero = true },
	{ "timeout", "[T]", unless_zero = true },
}

local function title(values)
	if values["ack.status"] then
		return status_names[values["ack.status"]] or "NAK: reserved status"
	elseif values["echo.error"] then
		return control_names[values["control.type"]]
	end
	return opcode_names[values.opcode] or values.opcode and ("Opcode 0x%02x"):format(values.opcode)
		or "No header"
end

local function summary(packet)
	local words = { title(packet.values) .. "," }
	for _, part in ipairs(SUMMARY) do
		local value = packet.values[part[1]]
		if value and not (part.unless_zero and value == 0) then
			words[#words + 1] = part[2]:format(value)
		end
	end
	words[#words + 1] = packet.is_malformed and "[Malformed]" or nil
	words[#words + 1] = packet.has_bad_crc and "[Bad mCRC]" or packet.is_cut and "[Cut]" or nil
	return table.concat(words, " ")
end

function metaroce.dissector(tvb, pinfo, root)
	local packet = {
		tvb = tvb,
		tree = root:add(metaroce, tvb()),
		offset = 0,
		limit = math.max(tvb:reported_len() - CRC_BYTES, 0),
		values = {},
	}
	add_headers(packet)
	add_crc(packet)
	packet.tree:append_text(", " .. title(packet.values))
	pinfo.cols.protocol = "MetaRoCE"
	pinfo.cols.info = summary(packet)
	return tvb:len()
end

-- Preferences

metaroce.prefs.port = Pref.uint("UDP port", DEFAULT_PORT, "0 leaves it to Decode As")
metaroce.prefs.check_mcrc = Pref.bool("Check the mCRC", true, "Large captures load faster without")

local udp_ports = DissectorTable.get("udp.port")
local port = DEFAULT_PORT
udp_ports:add(port, metaroce)

function metaroce.prefs_changed()
	if port ~= 0 then
		udp_ports:remove(port, metaroce)
	end
	port = metaroce.prefs.port
	if port ~= 0 then
		udp_ports:add(port, metaroce)
	end
end
