# frozen_string_literal: true

require "objspace"

# rowgauge's hook for Ruby. On a signal it writes stacks and sizes to a log, and never a value.
# It loads no gem, not even json, since that would fix its version before Bundler can.
module Rowgauge
  FOLDER = ENV.fetch("ROWGAUGE_LINES")
  SETTINGS = File.binread("#{FOLDER}/settings.json")
  ROOT = SETTINGS[/"root":"(.*?)"/, 1]
  LIBRARIES = SETTINGS[/"libraries":\[(.*?)\]/, 1].scan(/"(.*?)"/).flatten
  OWN_FRAMES = 5

  @own = Hash.new do |known, file|
    below = File.expand_path(file).b.delete_prefix(ROOT)
    known[file] = !file.start_with?("<", "(", FOLDER) && LIBRARIES.none? { |part| below.include?(part) }
  end
  @answered = Hash.new(0)

  class << self
    # @param memory [Memory, nil]
    def start(memory)
      previous = trap("URG") do |signal|
        on_signal(memory)
        previous.call(signal) if previous.respond_to?(:call)
      end
      log(hook: "ruby", pulse: !memory.nil?, answers_late: true)
    end

    # @param file [String, nil]
    # @return [Boolean]
    def own?(file)
      !file.nil? && @own[file]
    end

    # A method written in C has its caller's line, and is left out.
    # @param locations [Array<Thread::Backtrace::Location>]
    # @return [Array<Array(String, Integer, String)>]
    def frames(locations)
      all = locations.map { |each| [each.absolute_path || each.path || "<", each.lineno, each.base_label.to_s] }
      all.chunk { |frame| frame.take(2) }.map { |_, same| same.last }
    end

    # @param locations [Array<Thread::Backtrace::Location>]
    # @return [Array<Array(String, Integer, String)>]
    def own_frames(locations)
      frames(locations.select { |each| own?(each.path) })
    end

    # @param record [Hash{Symbol => Object}]
    def log(record)
      File.write("#{FOLDER}/#{Process.pid}.log", "#{json(record)}\n", mode: "ab")
    end

    private

    def on_signal(memory)
      file = "#{FOLDER}/#{Process.pid}.questions"
      questions = File.exist?(file) ? File.binread(file, nil, @answered[file]) : ""
      @answered[file] += questions.bytesize
      questions.each_line { |line| answer(line[/"id":(\d+)/, 1].to_i, line[/"thread":(\d+)/, 1]&.to_i) }
      memory&.sample
    rescue StandardError => e
      log(problem: "the Ruby hook met a #{e.class}")
    end

    def answer(id, native_id)
      thread = Thread.main if native_id == Process.pid || Thread.list.one?
      thread ||= Thread.list.find { |each| each.respond_to?(:native_thread_id) && each.native_thread_id == native_id }
      # Under a scheduler the stack is that of its loop.
      locations = thread&.backtrace_locations unless Fiber.respond_to?(:scheduler) && Fiber.scheduler
      log(answer: id, in_sender: thread == Thread.current, frames: frames(locations || []))
    end

    def json(value)
      case value
      when Hash then "{#{value.map { |key, inner| "\"#{key}\":#{json(inner)}" }.join(",")}}"
      when Array then "[#{value.map { |inner| json(inner) }.join(",")}]"
      when String then "\"#{value.b.gsub(/["\\\x00-\x1f]/n) { |byte| format("\\u%04x", byte.ord) }}\""
      when nil then "null"
      else value.to_s
      end
    end
  end

  # An array, hash or string that may be growing.
  class Container
    # Weak, so that watching keeps nothing alive.
    VALUES = ObjectSpace::WeakMap.new

    attr_reader :added

    # @param value [Array, Hash, String]
    def initialize(value)
      VALUES[self] = value
      @length = @traced_length = length
      @rises = @hits = @windows = 0
      @added = Hash.new(0)
    end

    # @return [Integer] of a hash of arrays, the length of all of them
    def length
      return value.bytesize if value.is_a?(String)
      return value.size unless value.is_a?(Hash) && value.first&.last.instance_of?(Array)

      value.values.grep(Array).sum(&:size)
    end

    # @return [Boolean] whether it is still worth watching
    def review
      now = length
      return false if now < @length || now.zero?

      @rises += 1 if now > @length
      @length = now
      return true if @added.empty?

      @item_bytes ||= bytes / now
      Rowgauge.log(container: object_id, bytes: now * @item_bytes, added: @added.to_a)
    end

    # @return [Boolean] whether the next window should follow it
    def enter_window
      @rises >= 2 && @hits < 3 && (@windows += 1) <= 3
    end

    # @param frames [Array, nil] the line that has run since the last call
    # @return [Integer] the times that it has been seen to grow
    def book(frames)
      now = length
      if frames&.any? && now > @traced_length
        @added[frames] += now - @traced_length
        @hits += 1
      end
      @traced_length = now
      @hits
    end

    private

    def value
      VALUES[self] || []
    end

    def bytes
      items = value.is_a?(String) ? [] : value.first(16)
      seen = { value => true }.compare_by_identity
      level = value.is_a?(Hash) ? items.flatten(1) : items
      weight = value.size.to_f / [items.size, 1].max
      total = 6.times.sum do
        weight *= [1, level.size / 3000.0].max
        level = level.first(3000).reject { |part| shared?(part) || seen.key?(part) || !(seen[part] = true) }
        sizes = level.sum { |part| ObjectSpace.memsize_of(part) }
        level = level.flat_map { |part| ObjectSpace.reachable_objects_from(part) || [] }
        weight * sizes
      end
      ObjectSpace.memsize_of(value) + total
    end

    def shared?(part)
      case part
      when Module, Proc, ObjectSpace::InternalObjectWrapper then true
      else false
      end
    end
  end

  # Samples RSS with the stack, looks for containers that grow, and traces lines to see which lengthen them.
  class Memory
    LARGE = 256
    MOST_WATCHED = 400
    PAGE_BYTES = SETTINGS[/"page_bytes":(\d+)/, 1].to_i
    # For each second that the hook works, it rests for this many.
    REST = 8

    def initialize
      @watched = {}
      @step = @lowest = @next_review = @next_search = @window_end = 0
      @trace = TracePoint.new(:line, :return, :b_return) { |event| on_event(event) if Rowgauge.own?(event.path) }
      at_exit { review }
    end

    def sample
      rss = File.read("/proc/self/statm").split[1].to_i * PAGE_BYTES
      locations = Thread.main.backtrace_locations
      is_alone = Thread.list.one? { |thread| thread.backtrace_locations&.any? { |each| Rowgauge.own?(each.path) } }
      frames = is_alone && !loading?(locations) ? Rowgauge.own_frames(locations).first(OWN_FRAMES) : []
      Rowgauge.log(rss: rss, step: @step, frames: frames)
      @lowest = [@lowest, rss].min
      @trace.disable if now > @window_end
      return if @trace.enabled? || now < @next_review || loading?(locations)

      search(rss) if rss > @lowest + (2**19) && now > @next_search
      @next_review = after_rest { review } + 0.025
      open_window
    end

    private

    def now
      Process.clock_gettime(Process::CLOCK_MONOTONIC)
    end

    def after_rest
      started = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
      yield
      now + (REST * (Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) - started))
    end

    def loading?(locations)
      locations.take_while { |each| !Rowgauge.own?(each.path) }.any? { |each| each.base_label == "require" }
    end

    def search(rss)
      @lowest = rss
      @next_search = after_rest do
        large = [Array, Hash].flat_map { |kind| ObjectSpace.each_object(kind).select { |each| large?(each) } }
        large += ObjectSpace.each_object(String).select { |each| !each.frozen? && each.bytesize >= LARGE * 256 }
        # The rest have stood still since the last search, or are garbage.
        @watched.select! { |_, container| container.added.any? } if @watched.size > MOST_WATCHED / 2
        large.max_by(MOST_WATCHED / 2, &:size).each { |value| @watched[value.__id__] ||= Container.new(value) }
      end
    end

    def large?(value)
      (value.instance_of?(Array) || value.instance_of?(Hash)) && value.size >= LARGE && !value.frozen? &&
        !value.equal?(@watched)
    end

    def review
      @watched.select! { |_, container| container.review }
    end

    # With no container to follow, a brief window still tells a loop from one long call.
    def open_window
      @traced = @watched.values.select(&:enter_window)
      @lines = {}
      @events = 0
      @window_end = now + (@traced.empty? ? 0.002 : 0.3)
      @trace.enable
    end

    def on_event(event)
      frames = Rowgauge.own_frames(caller_locations).drop(event.event == :line ? 0 : 1).first(OWN_FRAMES)
      before = @lines[Thread.current]
      @lines[Thread.current] = frames
      @step += 1 if before&.first && before.first.take(2) != frames.first&.take(2)
      enough = (@events += 1) < 500 ? 20 : 3
      @trace.disable if @traced.map { |container| container.book(before) }.all?(enough..) && @events > 4
    rescue StandardError
      @trace.disable
    end
  end

  start(SETTINGS.include?('"memory":true') ? Memory.new : nil)
end
